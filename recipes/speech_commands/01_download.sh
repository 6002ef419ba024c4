#!/bin/sh
PATH="$PATH:$(dirname "$0")/../../.venv/bin" exec sedkit run speech_commands --stage download "$@"
