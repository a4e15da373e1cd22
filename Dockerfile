FROM --platform=$BUILDPLATFORM golang:1.27 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    make dist VERSION="$VERSION" PLATFORMS="linux/$TARGETARCH"
RUN mkdir /release /empty && tar -xzf dist/*.tar.gz -C /release --strip-components=1

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /release/otelcol-genai /release/genai-validator /usr/local/bin/
COPY --from=build /release/LICENSE /
COPY --from=build /release/deploy/collector/ /etc/otelcol-genai/config/
COPY --from=build --chown=10001:10001 /empty /var/lib/otelcol-genai
ENV PATH=/usr/local/bin
USER 10001:10001
VOLUME /var/lib/otelcol-genai
EXPOSE 4317 4318
ENTRYPOINT ["otelcol-genai"]
CMD ["--config=/etc/otelcol-genai/config/gateway.yaml"]
