"""Prints who the cluster says it is, through the library that the first argument names."""

import asyncio
import os
import sys

KUBECONFIG = os.environ["KUBECONFIG"]
REVIEW = {"version": "authentication.k8s.io/v1", "url": "selfsubjectreviews", "json": {}}


def with_pykube() -> str:
    import pykube

    response = pykube.HTTPClient(pykube.KubeConfig.from_file(KUBECONFIG)).post(**REVIEW)
    response.raise_for_status()
    return response.json()["status"]["userInfo"]["username"]


def with_lightkube() -> str:
    import lightkube
    from lightkube.resources.authentication_v1 import SelfSubjectReview

    client = lightkube.Client(lightkube.KubeConfig.from_file(KUBECONFIG))
    return client.create(SelfSubjectReview()).status.userInfo.username


def with_kr8s() -> str:
    import kr8s.asyncio

    async def review() -> str:
        api = await kr8s.asyncio.api(kubeconfig=KUBECONFIG)
        async with api.call_api("POST", **REVIEW) as response:
            return response.json()["status"]["userInfo"]["username"]

    return asyncio.run(review())


print({"pykube-ng": with_pykube, "lightkube": with_lightkube, "kr8s": with_kr8s}[sys.argv[1]]())
