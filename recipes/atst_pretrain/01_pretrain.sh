#!/bin/sh
PATH="$PATH:$(dirname "$0")/../../.venv/bin" exec sedkit run atst_pretrain --stage pretrain "$@"
