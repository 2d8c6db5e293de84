#!/bin/sh
# Install the loaders that side_by_side.py compares with, each in its own environment: about 5 GB.
# Needs micromamba. numba lets the checks import boltpipe beside each peer.
set -eu
peers=${1:?usage: install-peers.sh FOLDER}
micromamba create -y -p "$peers/env_dgl" -c conda-forge \
  python=3.11 'dgl=2.3.0=py311*' 'pytorch=2.3.1=cpu*' torchdata=0.7.1 pandas numba pytest hypothesis
micromamba create -y -p "$peers/env_pyg" -c conda-forge \
  python=3.11 'pytorch=2.7.1=cpu*' 'pyg-lib=0.4.0=cpu*' pytorch_geometric=2.7.0 numba pytest hypothesis psutil rich
