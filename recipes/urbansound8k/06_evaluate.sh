#!/bin/sh
PATH="$PATH:$(dirname "$0")/../../.venv/bin" exec sedkit run urbansound8k --stage evaluate "$@"
