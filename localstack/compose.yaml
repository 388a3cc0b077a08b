# SQS, DynamoDB and S3 on LocalStack, in Docker. This file has never been run: see README.md.
services:
  localstack:
    # The release that the tests use. It needs no account or token.
    image: localstack/localstack:4.7.0
    ports:
      - "127.0.0.1:4566:4566"
    environment:
      SERVICES: sqs,dynamodb,s3
      SQS_ENDPOINT_STRATEGY: path
      LOCALSTACK_HOST: 127.0.0.1:4566
      DISABLE_EVENTS: "1"
      DNS_ADDRESS: "0"
      SKIP_SSL_CERT_DOWNLOAD: "1"
