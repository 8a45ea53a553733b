"""`python -m writerbench`."""

from writerbench.cli import main

if __name__ == "__main__":
    main()
