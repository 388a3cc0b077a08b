AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: promptmill, a durable job queue for LLM work. Deploy it with scripts/deploy.

Parameters:
  WorkerConcurrency:
    Description: The most invocations at once for each queue. Each makes up to 100 calls.
    Type: Number
    Default: 10
    MinValue: 2
    MaxValue: 1000
  WorkerMemory:
    Description: In MB. Calls need little; splitting a large PDF or workbook needs more.
    Type: Number
    Default: 512
    MinValue: 256
    MaxValue: 10240
  LambdaWorkers:
    Description: Set it to false if only long-poll workers should take messages.
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  ApiRequestsPerSecond:
    Description: API Gateway answers 429 beyond this, which also bounds what strangers can cost.
    Type: Number
    Default: 100
    MinValue: 1
  BedrockModelArns:
    Description: The Bedrock models and inference profiles that workers may call, with commas between.
    Type: String
    Default: ""
  ExtraQueueArns:
    Description: Queues that promptmill init made from the settings, with commas between.
    Type: String
    Default: ""
  WebhookSigningArn:
    Description: A secret in Secrets Manager whose text signs webhooks.
    Type: String
    Default: ""
  AlarmTopicArn:
    Description: An SNS topic that hears of alarms.
    Type: String
    Default: ""
  OldestMessageAlarmSeconds:
    Description: A message may be delayed for 15 minutes, and then be worked on for 14.
    Type: Number
    Default: 1800
  LogRetentionDays:
    Type: Number
    Default: 30

Conditions:
  HasLambdaWorkers: !Equals [!Ref LambdaWorkers, "true"]
  # MiniStack takes a parameter for text, and then invokes nothing. This gives it a number.
  HasUsualConcurrency: !Equals [!Ref WorkerConcurrency, "10"]
  UsesBedrock: !Not [!Equals [!Ref BedrockModelArns, ""]]
  HasExtraQueues: !Not [!Equals [!Ref ExtraQueueArns, ""]]
  SignsWebhooks: !Not [!Equals [!Ref WebhookSigningArn, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    # scripts/deploy puts it beside its copy of this file: the binary and the settings.
    CodeUri: package.zip
    Runtime: provided.al2023
    Architectures: [x86_64]
    Environment:
      Variables:
        PROMPTMILL_STACK: !Ref AWS::StackName
        PROMPTMILL_BUCKET: !Ref Bucket
        PROMPTMILL_WEBHOOK_SECRET:
          !If [SignsWebhooks, !Sub "{{resolve:secretsmanager:${WebhookSigningArn}}}", ""]

Resources:
  # Data. It matches what `promptmill init` makes, and outlives the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-records
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: p, AttributeType: S }
        - { AttributeName: s, AttributeType: S }
        - { AttributeName: h, AttributeType: "N" }
        - { AttributeName: t, AttributeType: "N" }
      KeySchema:
        - { AttributeName: p, KeyType: HASH }
        - { AttributeName: s, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - { AttributeName: h, KeyType: HASH }
            - { AttributeName: t, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub ${AWS::StackName}-${AWS::AccountId}-${AWS::Region}-an
      BucketNamespace: account-regional
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 }
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # For browsers that hold a presigned URL, which is the only credential that they have here.
      CorsConfiguration:
        CorsRules:
          - { AllowedMethods: [PUT], AllowedOrigins: ["*"], AllowedHeaders: ["*"] }

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: { Bool: { aws:SecureTransport: "false" } }

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-dlq
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  # These hold nothing that the sweeper cannot send again.

  HighQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-high
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 50 }

  DefaultQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-default
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 50 }

  LowQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-low
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 50 }

  # Permissions. Long-poll workers take the first three policies.

  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read promptmill's jobs and results
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query]
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/due"]
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: !Sub ${Bucket.Arn}/*
          # Without it, a missing object reads as a denied one.
          - Effect: Allow
            Action: [s3:ListBucket]
            Resource: !GetAtt Bucket.Arn

  WritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Change promptmill's jobs, and send their messages
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bucket.Arn}/*
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes, sqs:SendMessage]
            Resource:
              - !GetAtt HighQueue.Arn
              - !GetAtt DefaultQueue.Arn
              - !GetAtt LowQueue.Arn
              - !GetAtt DeadLetterQueue.Arn
          - !If
            - HasExtraQueues
            - Effect: Allow
              Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes, sqs:SendMessage]
              Resource: !Split [",", !Ref ExtraQueueArns]
            - !Ref AWS::NoValue

  WorkPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Take promptmill's messages, and call models
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
            Resource: [!GetAtt HighQueue.Arn, !GetAtt DefaultQueue.Arn, !GetAtt LowQueue.Arn]
          - Effect: Allow
            Action: [ssm:GetParametersByPath]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}/*
          - !If
            - HasExtraQueues
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
              Resource: !Split [",", !Ref ExtraQueueArns]
            - !Ref AWS::NoValue
          - !If
            - UsesBedrock
            - Effect: Allow
              Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
              Resource: !Split [",", !Ref BedrockModelArns]
            - !Ref AWS::NoValue

  DeadLetterPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: List, redrive and purge promptmill's dead letters
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
            Resource: !GetAtt DeadLetterQueue.Arn

  # Functions. SAM gives each a role of its own, with these policies and leave to write logs.

  Gateway:
    Type: AWS::Serverless::Api
    Properties:
      StageName: Prod
      EndpointConfiguration: { Type: REGIONAL }
      # Setting it keeps SAM from adding a second stage.
      OpenApiVersion: 3.0.1
      # Otherwise a PDF in a request is mangled as text.
      BinaryMediaTypes: ["*~1*"]
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref ApiRequestsPerSecond
          ThrottlingBurstLimit: !Ref ApiRequestsPerSecond

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: api
      MemorySize: 512
      Timeout: 29
      LoggingConfig: { LogGroup: !Ref Logs }
      Policies: [!Ref ReadPolicy, !Ref WritePolicy, !Ref DeadLetterPolicy]
      Events:
        Root:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: /, Method: GET }
        # Each method by name, because MiniStack makes no route of ANY.
        Get:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: "/{proxy+}", Method: GET }
        Post:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: "/{proxy+}", Method: POST }
        Put:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: "/{proxy+}", Method: PUT }
        Delete:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: "/{proxy+}", Method: DELETE }
        Options:
          Type: Api
          Properties: { RestApiId: !Ref Gateway, Path: "/{proxy+}", Method: OPTIONS }

  EventsFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: events
      MemorySize: 256
      Timeout: 29
      LoggingConfig: { LogGroup: !Ref Logs }
      Policies: [!Ref ReadPolicy]
      Events:
        Stream:
          Type: Api
          Properties:
            RestApiId: !Ref Gateway
            Path: /jobs/{id}/events
            Method: GET
            ResponseTransferMode: RESPONSE_STREAM

  WorkerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: worker
      MemorySize: !Ref WorkerMemory
      Timeout: 840
      # An upload of up to 1 GiB is split by way of /tmp.
      EphemeralStorage: { Size: 4096 }
      # A finished chunk sends the next, so a job is a long chain by design.
      RecursiveLoop: Allow
      LoggingConfig: { LogGroup: !Ref Logs }
      Policies: [!Ref ReadPolicy, !Ref WritePolicy, !Ref WorkPolicy]
      Events:
        High:
          Type: SQS
          Properties:
            Queue: !GetAtt HighQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            # A wider batch would need a window, and so a wait.
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }
        Default:
          Type: SQS
          Properties:
            Queue: !GetAtt DefaultQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            BatchSize: 100
            MaximumBatchingWindowInSeconds: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }
        Low:
          Type: SQS
          Properties:
            Queue: !GetAtt LowQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            BatchSize: 100
            MaximumBatchingWindowInSeconds: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: sweeper
      MemorySize: 256
      Timeout: 60
      LoggingConfig: { LogGroup: !Ref Logs }
      Policies: [!Ref ReadPolicy, !Ref WritePolicy]
      Events:
        EveryMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  # Logs and alarms.

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub /promptmill/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Chunks have failed for good. Run promptmill dlq list.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  HighQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Workers are not keeping up with the queue high.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt HighQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OldestMessageAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DefaultQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Workers are not keeping up with the queue default.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt DefaultQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OldestMessageAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  LowQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Workers are not keeping up with the queue low.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt LowQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OldestMessageAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

Outputs:
  Url:
    Description: For PROMPTMILL_URL
    Value: !Sub https://${Gateway}.execute-api.${AWS::Region}.${AWS::URLSuffix}/Prod
  WorkerPolicies:
    Description: For the role of long-poll workers
    Value: !Sub ${ReadPolicy},${WritePolicy},${WorkPolicy}
