# One image for the service and its workers. With EXTRAS=torch it can drive an NVIDIA GPU.
FROM python:3.15-slim

# native-cpu, torch-compile and users' C and C++ kernels are compiled where they run.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=postgres,dask
RUN --mount=target=/source \
    pip install --no-cache-dir --only-binary :all: --constraint /source/constraints.txt \
    "/source[${EXTRAS}]"

# A new volume takes the owner of the directory that it is mounted on.
RUN useradd --uid 10001 --create-home opmatrix \
    && install --directory --owner=opmatrix /data /database-password /worker-token
USER 10001
WORKDIR /data

EXPOSE 8000
CMD ["opmatrix", "serve", "--host", "0.0.0.0", "--port", "8000"]
