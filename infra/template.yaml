AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: promptmill, a durable job queue for LLM work. Deploy it with scripts/deploy.

Parameters:
  WorkerConcurrency:
    Description: The most invocations at once for each queue. Each makes one call at once for every 2 MB of WorkerMemory.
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
  ReserveConcurrency:
    Description: Whether the functions get shares of the account's Lambda quota. scripts/deploy sets it.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  ApiConcurrency:
    Description: The most API requests at once, if concurrency is reserved.
    Type: Number
    Default: 50
    MinValue: 1
  StreamConcurrency:
    Description: The most event streams at once, if concurrency is reserved.
    Type: Number
    Default: 50
    MinValue: 1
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
  # MiniStack reads a parameter as text, and then invokes no worker. So the default is passed as a
  # literal number.
  HasUsualConcurrency: !Equals [!Ref WorkerConcurrency, "10"]
  UsesBedrock: !Not [!Equals [!Ref BedrockModelArns, ""]]
  HasExtraQueues: !Not [!Equals [!Ref ExtraQueueArns, ""]]
  ReservesConcurrency: !Equals [!Ref ReserveConcurrency, "true"]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    # scripts/deploy puts it beside its copy of this file: the binary and the settings.
    CodeUri: package.zip
    Runtime: provided.al2023
    Architectures: [x86_64]
    LoggingConfig: { LogGroup: !Ref Logs }
    Environment:
      Variables:
        PROMPTMILL_STACK: !Ref AWS::StackName
        PROMPTMILL_BUCKET: !Ref Bucket
        # Streams and ?wait= hold a function each. Without reservations they must let go quickly.
        PROMPTMILL_HOLD_SECONDS: !If [ReservesConcurrency, "20", "1"]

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

  # Policies that several roles share. Long-poll workers take the first three.

  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read promptmill's jobs and results
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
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
            Action: [sqs:GetQueueUrl, sqs:SendMessage]
            Resource:
              - !GetAtt HighQueue.Arn
              - !GetAtt DefaultQueue.Arn
              - !GetAtt LowQueue.Arn
              - !GetAtt DeadLetterQueue.Arn
          - !If
            - HasExtraQueues
            - Effect: Allow
              Action: [sqs:GetQueueUrl, sqs:SendMessage]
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
            Action: [dynamodb:Query]
            Resource: !Sub ${Table.Arn}/index/due
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bucket.Arn}/*
          - Effect: Allow
            Action: [sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
            Resource: [!GetAtt HighQueue.Arn, !GetAtt DefaultQueue.Arn, !GetAtt LowQueue.Arn]
          - Effect: Allow
            Action: [sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
            Resource: !GetAtt DeadLetterQueue.Arn
          - !If
            - HasExtraQueues
            - Effect: Allow
              Action: [sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
              Resource: !Split [",", !Ref ExtraQueueArns]
            - !Ref AWS::NoValue
          - !If
            - UsesBedrock
            - Effect: Allow
              Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
              Resource: !Split [",", !Ref BedrockModelArns]
            - !Ref AWS::NoValue

  LogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Write promptmill's logs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn

  # The functions' roles. Those that SAM would make allow every queue and log group of the account.

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      ManagedPolicyArns: [!Ref LogPolicy, !Ref ReadPolicy, !Ref WritePolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [sqs:GetQueueAttributes]
                Resource:
                  - !GetAtt HighQueue.Arn
                  - !GetAtt DefaultQueue.Arn
                  - !GetAtt LowQueue.Arn
                  - !GetAtt DeadLetterQueue.Arn
              - !If
                - HasExtraQueues
                - Effect: Allow
                  Action: [sqs:GetQueueAttributes]
                  Resource: !Split [",", !Ref ExtraQueueArns]
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}/PROMPTMILL_WEBHOOK_SECRET

  StreamRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      ManagedPolicyArns: [!Ref LogPolicy, !Ref ReadPolicy]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      ManagedPolicyArns: [!Ref LogPolicy, !Ref ReadPolicy, !Ref WritePolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: [!GetAtt HighQueue.Arn, !GetAtt DefaultQueue.Arn, !GetAtt LowQueue.Arn]
              - Effect: Allow
                Action: [ssm:GetParametersByPath]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}/*
              - !If
                - UsesBedrock
                - Effect: Allow
                  Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
                  Resource: !Split [",", !Ref BedrockModelArns]
                - !Ref AWS::NoValue

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      ManagedPolicyArns: [!Ref LogPolicy, !Ref ReadPolicy, !Ref WritePolicy]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub ${Table.Arn}/index/due
              - Effect: Allow
                Action: [s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: [ssm:GetParameter]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/promptmill/${AWS::StackName}/PROMPTMILL_WEBHOOK_SECRET

  # Functions.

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
        # A stream runs on after its client has left. Without a reservation, only this bounds them.
        - ResourcePath: /~1jobs~1{id}~1events
          HttpMethod: GET
          ThrottlingRateLimit: !If [ReservesConcurrency, !Ref ApiRequestsPerSecond, 2]
          ThrottlingBurstLimit: !If [ReservesConcurrency, !Ref ApiRequestsPerSecond, 2]

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: api
      MemorySize: 512
      Timeout: 29
      Role: !GetAtt ApiRole.Arn
      ReservedConcurrentExecutions: !If [ReservesConcurrency, !Ref ApiConcurrency, !Ref AWS::NoValue]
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
      Role: !GetAtt StreamRole.Arn
      ReservedConcurrentExecutions: !If [ReservesConcurrency, !Ref StreamConcurrency, !Ref AWS::NoValue]
      Events:
        Stream:
          Type: Api
          Properties:
            RestApiId: !Ref Gateway
            Path: /jobs/{id}/events
            Method: GET
            ResponseTransferMode: RESPONSE_STREAM

  # A buffered response holds 6 MB, and a streamed one 200 MB.
  DownloadFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: downloads
      MemorySize: 512
      Timeout: 600
      Role: !GetAtt StreamRole.Arn
      ReservedConcurrentExecutions: !If [ReservesConcurrency, 10, !Ref AWS::NoValue]
      Events:
        BatchFile:
          Type: Api
          Properties:
            RestApiId: !Ref Gateway
            Path: /v1/files/{id}/content
            Method: GET
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 600000
        Results:
          Type: Api
          Properties:
            RestApiId: !Ref Gateway
            Path: /jobs/{id}/download
            Method: GET
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 600000

  WorkerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: worker
      MemorySize: !Ref WorkerMemory
      Timeout: 840
      # An upload of up to 1 GiB is split by way of /tmp.
      EphemeralStorage: { Size: 4096 }
      # An invocation near its time limit sends its job on to the next. Lambda's loop detection
      # would drop the job's messages after 16 such steps.
      RecursiveLoop: Allow
      Role: !GetAtt WorkerRole.Arn
      # Any batching window lets Lambda hold a quiet queue's messages for 20 s, and batches of over
      # 10 need one. An invocation receives more messages itself.
      Events:
        High:
          Type: SQS
          Properties:
            Queue: !GetAtt HighQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }
        Default:
          Type: SQS
          Properties:
            Queue: !GetAtt DefaultQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }
        Low:
          Type: SQS
          Properties:
            Queue: !GetAtt LowQueue.Arn
            Enabled: !If [HasLambdaWorkers, true, false]
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !If [HasUsualConcurrency, 10, !Ref WorkerConcurrency] }

  # Running invocations take no more work once any of the stack's parameters changes, so this makes
  # LambdaWorkers=false stop them too. It also tells promptmill doctor that there are workers.
  LambdaWorkersParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /promptmill/${AWS::StackName}/PROMPTMILL_LAMBDA_WORKERS
      Type: String
      Value: !Ref LambdaWorkers

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: sweeper
      MemorySize: 256
      Timeout: 60
      Role: !GetAtt SweeperRole.Arn
      ReservedConcurrentExecutions: !If [ReservesConcurrency, 2, !Ref AWS::NoValue]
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
