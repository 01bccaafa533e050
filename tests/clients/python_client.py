"""A long-running client: for each line of input, it prints who the cluster says it is."""

import sys

from kubernetes import client, config

config.load_kube_config()
api = client.AuthenticationV1Api()
for _ in sys.stdin:
    review = api.create_self_subject_review(client.V1SelfSubjectReview())
    print(review.status.user_info.username, flush=True)
