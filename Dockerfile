# Any image whose python3 is 3.11 or later, with venv.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml requirements.lock ./
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir "$(grep -o '^uv==[^ ]*' requirements.lock)"
# As a constraint, the lock pins versions and hashes without bringing in the development tools.
RUN /opt/uv/bin/uv venv --python python3 /opt/muster \
    && /opt/uv/bin/uv pip install --python /opt/muster --no-cache --compile-bytecode \
        --constraint requirements.lock --requirement pyproject.toml
COPY . .
RUN /opt/uv/bin/uv pip install --python /opt/muster --no-cache --compile-bytecode --no-deps .

FROM ${BASE}
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
ENTRYPOINT ["muster"]
