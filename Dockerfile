# Any Debian or Ubuntu image with Python 3.11 or later and its venv module will do.
# torch's wheels bring their own CUDA libraries, so no CUDA base image is needed.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# Triton compiles a launcher against Python's headers, for torch.compile and for some eager CUDA operations.
# torch.compile on the CPU needs C++. The official Python images have the headers; other bases get them here.
RUN apt-get update \
 && apt-get install -y --no-install-recommends unar gcc g++ libc6-dev \
 && if ! python3 -c "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')" 2>/dev/null; \
    then apt-get install -y --no-install-recommends python3-dev; fi \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/writerbench
ENV PATH=/opt/writerbench/bin:$PATH

# pip reads these from the environment, for a CPU-only torch, a mirror or a proxy's certificate.
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
ARG PIP_NO_CACHE_DIR=1

# From the layer that changes least to the one that changes most.
ARG TORCH=torch==2.13.0
RUN pip install "${TORCH}"
COPY requirements-container.txt /tmp/
RUN pip install -r /tmp/requirements-container.txt
COPY . /tmp/source
RUN pip install --no-deps /tmp/source && pip check && rm -rf /tmp/* && install -d -m 1777 /results

# Everything that is written goes to /results, so any user id and a read-only root work.
ENV WRITERBENCH_DATA=/data \
    WRITERBENCH_CACHE=/results/.cache \
    MPLCONFIGDIR=/results/.cache/matplotlib \
    TORCHINDUCTOR_CACHE_DIR=/results/.cache/torch \
    TRITON_CACHE_DIR=/results/.cache/triton \
    XDG_CACHE_HOME=/results/.cache \
    TMPDIR=/results \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /
ENTRYPOINT ["writerbench"]
CMD ["run", "--out", "/results"]
