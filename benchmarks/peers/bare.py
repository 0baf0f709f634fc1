"""One pyoxigraph process counting the triples of a gzipped file, with nothing around it."""

import gzip
import sys
from collections import deque

from pyoxigraph import RdfFormat, parse

with gzip.open(sys.argv[1]) as file:
    triples = parse(file, RdfFormat.from_media_type(sys.argv[2]), lenient="lenient" in sys.argv[3:])
    print(deque(enumerate(triples, 1), maxlen=1)[0][0])
