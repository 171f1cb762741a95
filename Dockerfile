# docker build --target api --tag tuneyard-api:0.1.0 .
# docker build --target worker --tag tuneyard-worker:0.1.0 .
# docker build --target worker-gpu --tag tuneyard-worker-gpu:0.1.0 .

FROM python:3.11-slim-bookworm AS base
# tini passes signals on, and reaps the processes that a killed job leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/tuneyard tuneyard
ENV PATH=/opt/tuneyard/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HOME=/var/lib/tuneyard \
    TUNEYARD_HOME=/var/lib/tuneyard
WORKDIR /var/lib/tuneyard
ENTRYPOINT ["tini", "--", "tuneyard"]

FROM base AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheel .

# Libraries come before the source, so that a change to the source rebuilds one small layer.
FROM base AS api-libraries
COPY constraints.txt client/requirements.txt requirements/api.txt /source/
RUN python -m venv /opt/tuneyard \
    && /opt/tuneyard/bin/pip install --constraint /source/constraints.txt \
        --requirement /source/requirements.txt --requirement /source/api.txt

FROM api-libraries AS api
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
EXPOSE 8000
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]

FROM api-libraries AS worker
# train.compile builds its kernels with the system's compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*
# PyTorch's default wheels bring CUDA with them. Name its index of CPU wheels here for a much smaller image.
ARG PIP_EXTRA_INDEX_URL
COPY requirements/worker.txt /source/
RUN pip install --constraint /source/constraints.txt --requirement /source/worker.txt
# The runtimes that exports can be proven in. Adding tensorrt makes the image several GB larger.
ARG EXTRAS=opencv,openvino
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /source/constraints.txt "$(echo /wheel/*.whl)[$EXTRAS]"
# GKE mounts the driver under /usr/local/nvidia, and doesn't tell the dynamic linker.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin
USER 10001:10001
CMD ["worker"]

# The same, but it doesn't start without a GPU that it can use.
FROM worker AS worker-gpu
ENV TUNEYARD_REQUIRE_GPU=true
