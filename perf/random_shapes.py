"""Prints seeded random shapes for `polygemm bench --shapes`.

Sides are log-uniform from 1 to 16384, and every other shape is rounded to multiples of 16.

Usage: random_shapes.py [COUNT [SEED]]
"""

import random
import sys


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    engine = random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    print("group,m,n,k,batch")
    for index in range(count):
        multiple = 16 if index % 2 == 0 else 1
        m, n, k = (max(round(2 ** (14 * engine.random()) / multiple), 1) * multiple for _ in "mnk")
        print(f"random,{m},{n},{k},1")


if __name__ == "__main__":
    main()
