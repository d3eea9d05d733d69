# Build from the repository's root: docker build -f deploy/Dockerfile -t riskwake .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY adapters adapters
RUN python -m venv /opt/riskwake \
    && /opt/riskwake/bin/pip install --no-cache-dir --constraint constraints.txt ".[server,cluster]"

FROM python:3.11-slim
COPY --from=build /opt/riskwake /opt/riskwake
RUN useradd --system --uid 10001 riskwake && install -d -o riskwake -m 700 /data
USER 10001
WORKDIR /data
ENV PATH=/opt/riskwake/bin:$PATH
EXPOSE 4317 4318
HEALTHCHECK --interval=10s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz', timeout=5)"]
ENTRYPOINT ["riskwake"]
CMD ["serve", "--host", "0.0.0.0"]
