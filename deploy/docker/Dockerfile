# Build this with the script build-image, which prepares the build context.
FROM scratch
COPY idraft /usr/local/bin/idraft
# The roots by which a node checks the certificate of an S3 server.
COPY ca-certificates.crt /etc/ssl/certs/
# Commands that move a whole state, such as `archive restore`, keep it in a temporary file.
COPY --chown=65532:65532 tmp /tmp
# A new volume takes its owner from this directory.
COPY --chown=65532:65532 data /data
# A numeric user lets Kubernetes verify runAsNonRoot.
USER 65532:65532
EXPOSE 7400 7401 7402
ENTRYPOINT ["/usr/local/bin/idraft"]
