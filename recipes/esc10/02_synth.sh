#!/bin/sh
PATH="$PATH:$(dirname "$0")/../../.venv/bin" exec sedkit run esc10 --stage synth "$@"
