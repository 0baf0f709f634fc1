"""One pyoxigraph process counting the triples of a gzipped file, with nothing around it."""

import gzip
import sys
from collections import deque

from pyoxigraph import RdfFormat, parse

with gzip.open(sys.argv[1]) as file:
    print(deque(enumerate(parse(file, RdfFormat.from_media_type(sys.argv[2])), 1), maxlen=1)[0][0])
