# One image for every role. Build it from the repository's root: docker build -f docker/Dockerfile .
FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl mosquitto python3 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/assay/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends npm python3-venv \
    && python3 -m venv /opt/assay
WORKDIR /source
# PyPI's torch for Linux brings several gigabytes of CUDA. This index has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt .
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" --constraint constraints.txt torch
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[joins,sources]' \
    && python -c "import torch; assert torch.version.cuda is None, 'This is not the CPU build.'"
RUN version="$(python -P -c 'from assay.chain.anvil import VERSION; print(VERSION)')" \
    && npm install --prefix /anvil --ignore-scripts --no-audit --no-fund \
        "@foundry-rs/anvil-linux-$(dpkg --print-architecture)@$version" \
    && install /anvil/node_modules/@foundry-rs/anvil-*/bin/anvil /opt/assay/bin/anvil

FROM base
COPY --from=build /opt/assay /opt/assay
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home assay \
    && install --directory --owner assay --group assay --mode 700 \
        /var/lib/assay /shared/addresses /shared/network /shared/join
# No container downloads a model. To use the text encoder, mount it and name its folder here.
ENV ASSAY_HOME=/var/lib/assay ASSAY_ENCODER=off
USER assay
WORKDIR /tmp
CMD ["assay", "--help"]
