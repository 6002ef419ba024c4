# System 2 with a CNN that starts at random: give --init the ATST alone.
extends: report/system2
