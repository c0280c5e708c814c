"""Tune a language model on a folder of Parquet or CSV files. Run it again to resume.

python examples/train_tlm.py my_tables/ my_tlm/
torchrun --standalone --nproc-per-node 2 examples/train_tlm.py my_tables/ my_tlm/
"""

import argparse

from autogluon_case.training import train_tlm

parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
parser.add_argument("tables")
parser.add_argument("output_dir")
parser.add_argument("--base-model")
parser.add_argument("--recipe", choices=["plain", "paper"])
parser.add_argument("--learning-rate", type=float)
for option in ("--steps", "--batch-size", "--max-tokens", "--lora-rank", "--save-steps"):
    parser.add_argument(option, type=int)

folder = train_tlm(**vars(parser.parse_args()))
print(f"Use it with CASEFeatureGenerator(model={str(folder)!r})")
