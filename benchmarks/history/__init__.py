"""asv's benchmarks: every case of the table, on generated data, from commit to commit."""

import sys
from pathlib import Path

# asv imports this folder alone. Last on the path, the checkout can't hide the installed commit.
sys.path.append(str(Path(__file__).parents[2]))
