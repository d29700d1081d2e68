"""Runs qa-keras from a checkout. See `python main.py --help`."""

import sys

from qa_keras.cli import main

if __name__ == "__main__":
    sys.exit(main())
