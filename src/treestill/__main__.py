"""The entry point for `python -m treestill`."""

from treestill.cli.main import main

if __name__ == "__main__":
    main()
