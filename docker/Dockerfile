# Two targets: `service`, which has no torch, and `runner`, which can test the loader.
# Any Debian image with Python 3.11 or newer, and git 2.38 or newer in its archive, will do as a base.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
# A mounted repository belongs to a user of the host, which git would otherwise refuse to read.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && rm -rf /var/lib/apt/lists/* \
 && git config --system safe.directory '*' \
 && useradd --create-home --uid 10001 bot \
 && install -d -o bot /data /runner-token /work \
 && python3 -m venv /opt/dgl-bot
ENV PATH=/opt/dgl-bot/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

FROM base AS service
COPY . /src
RUN pip install /src
COPY docker/start-service /usr/local/bin/
USER bot
ENV DGL_BOT_DATA_DIR=/data
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
CMD ["start-service"]

FROM base AS runner
# `RUNNER_EXTRAS=` makes a small image, for projects that install their own requirements.
ARG RUNNER_EXTRAS=loader
# Where pip should look first, such as a page that lists a CPU build of torch.
ARG PIP_FIND_LINKS
COPY . /src
RUN pip install --constraint /src/constraints.txt "/src${RUNNER_EXTRAS:+[$RUNNER_EXTRAS]}"
USER bot
ENTRYPOINT ["dgl-runner"]
