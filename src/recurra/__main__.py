"""`python -m recurra`, which is also what `torchrun -m recurra` starts."""

from recurra.cli import main

if __name__ == "__main__":
    main()
