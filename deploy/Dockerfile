# Build from the project's root: docker build -f deploy/Dockerfile -t faqserve .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/faqserve
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY faqserve faqserve
COPY clients clients
COPY history history
RUN /opt/faqserve/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,dask]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --home-dir /data faqserve \
    && install -d -o faqserve -m 700 /data
COPY --from=build /opt/faqserve /opt/faqserve
ENV PATH=/opt/faqserve/bin:$PATH \
    FAQSERVE_HOST=0.0.0.0 \
    FAQSERVE_DATA=/data \
    MPLCONFIGDIR=/tmp/matplotlib
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["faqserve"]
CMD ["serve"]
