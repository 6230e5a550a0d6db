"""Makes a twin of every patient folder in a study: python apps/personalize_study.py STUDY OUT"""

import argparse
import sys
from pathlib import Path

import cardiotwin


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="a folder of patient folders")
    parser.add_argument("out", type=Path, help="gets a twin folder per patient")
    options = parser.parse_args()
    patients = sorted(options.study.glob("[!.]*/"))
    if not patients:
        parser.error(f"{options.study} holds no folders. Give the folder above the patient folders.")
    status = 0
    for patient in patients:
        try:
            twin = cardiotwin.personalize(patient)
            cardiotwin.save_twin(twin, options.out / patient.name)
        except (cardiotwin.InputError, OSError) as error:
            print(error, file=sys.stderr)
            status = 2
        else:
            print(f"{patient.name}: {twin.summary.headline}", *twin.summary.warnings, sep="\n  Warning: ")
    return status


if __name__ == "__main__":
    sys.exit(main())
