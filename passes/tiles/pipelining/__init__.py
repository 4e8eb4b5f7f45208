"""vyre-pipeline-tiles: brings tiles into shared memory ahead of their use, and makes the barriers for that."""
