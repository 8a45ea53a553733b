"""Writer retrieval on IAM 3.0 (Atanasiu 2011, IV). Using each writer's first form as the query is our choice."""

from writerbench_protocols.definitions.protocol import Protocol

PROTOCOLS = (Protocol("iam", "IAM, one query per writer", pages=1539, one_query_per_writer=True),)
