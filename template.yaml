AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Integration and conformance functions of the durable-execution SDK

# A stack holds 500 resources, so functions share roles and a layer, and few have an alias, which costs two.
# TestingMetadata names the conformance requirements that a function serves. cfn-lint does not know that key (W3001),
# and SAM's transform drops it.

Globals:
  Function:
    Runtime: python3.13
    CodeUri: integration_functions/
    Layers: [!Ref SdkLayer]
    MemorySize: 512
    Timeout: 60
    DurableConfig: {ExecutionTimeout: 900, RetentionPeriodInDays: 1}
    LoggingConfig: {LogFormat: JSON}

Resources:
  SdkLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      Description: The SDK of this checkout, with its dependencies
      ContentUri: layer/
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: x86_64
      WorkingDirectory: .

  # Writes logs and checkpoints, and reads its execution's state.
  WorkflowRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy

  # The same, and calls the invoke targets.
  InvokerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
      Policies:
        - PolicyName: InvokeTargets
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: [!Ref TargetEcho.Alias, !Ref TargetFailing.Alias, !Ref TargetTenant.Alias]

  # The subscription
  Subscription:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.subscription.subscription
      Role: !GetAtt SubscriptionRole.Arn
      AutoPublishAlias: live
      RecursiveLoop: Allow # each execution starts the next
      DurableConfig: {ExecutionTimeout: 31622400, RetentionPeriodInDays: 14}
      Environment: {Variables: {DIRECTORY_TABLE: !Ref DirectoryTable}}
  SubscriptionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
  # It names the function, which names the role. Inside the role it would make a circular dependency.
  SubscriptionGrants:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref SubscriptionRole
      PolicyName: HandOver
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow # a successor starts on the alias or version that was invoked
            Action: lambda:InvokeFunction
            Resource: !Sub ${Subscription.Arn}:*
          - Effect: Allow # closes its inbox, and sees that its successor exists
            Action: [lambda:SendDurableExecutionCallbackFailure, lambda:GetDurableExecution]
            Resource: !Sub ${Subscription.Arn}:*/durable-execution/*
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt DirectoryTable.Arn
  DirectoryTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
  SubscriptionSenderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Finds subscriptions, sends them messages, reads their replies and status, and cancels them
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - lambda:SendDurableExecutionCallbackSuccess
              - lambda:GetDurableExecution
              - lambda:GetDurableExecutionHistory
            Resource: !Sub ${Subscription.Arn}:*/durable-execution/*
          - Effect: Allow
            Action: lambda:ListDurableExecutionsByFunction
            Resource: !GetAtt Subscription.Arn
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt DirectoryTable.Arn

  # The chat agent. Its library has a layer of its own, so that the other functions do not carry it.
  Chat:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.chat.chat
      Role: !GetAtt ChatRole.Arn
      Layers: [!Ref AgentLayer]
      AutoPublishAlias: live
      RecursiveLoop: Allow # each execution starts the next
      DurableConfig: {ExecutionTimeout: 31622400, RetentionPeriodInDays: 14}
  AgentLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      Description: pydantic-ai, with its dependencies
      ContentUri: layer/
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: x86_64
      WorkingDirectory: .
  ChatRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
  ChatGrants:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref ChatRole
      PolicyName: HandOver
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub ${Chat.Arn}:*
          - Effect: Allow
            Action: [lambda:SendDurableExecutionCallbackFailure, lambda:GetDurableExecution]
            Resource: !Sub ${Chat.Arn}:*/durable-execution/*

  # Other executions
  OthersListener:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.others.listener, Role: !GetAtt ListenerRole.Arn, AutoPublishAlias: live}
  OthersStartAndSend:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.others.start_and_send
      Role: !GetAtt CallerRole.Arn
      Environment: {Variables: {LISTENER_FUNCTION: !Ref OthersListener.Alias}}
  OthersGiveUp:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.others.give_up
      Role: !GetAtt CallerRole.Arn
      Environment: {Variables: {LISTENER_FUNCTION: !Ref OthersListener.Alias}}
  ListenerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
  ListenerGrants:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref ListenerRole
      PolicyName: CloseInbox
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:SendDurableExecutionCallbackFailure
            Resource: !Sub ${OthersListener.Arn}:*/durable-execution/*
  CallerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
  CallerGrants:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref CallerRole
      PolicyName: ReachListener
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Ref OthersListener.Alias
          - Effect: Allow
            Action:
              - lambda:SendDurableExecutionCallbackSuccess
              - lambda:GetDurableExecution
              - lambda:GetDurableExecutionHistory
              - lambda:StopDurableExecution
            Resource: !Sub ${OthersListener.Arn}:*/durable-execution/*
          - Effect: Allow # only its own history names the execution that an invoke started
            Action: lambda:GetDurableExecutionHistory
            Resource: !Sub ${OthersGiveUp.Arn}:*/durable-execution/*

  # Sharding
  ShardedJob:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.sharding.sharded_job
      Role: !GetAtt ShardedJobRole.Arn
      DurableConfig: {ExecutionTimeout: 86400, RetentionPeriodInDays: 1}
      Environment: {Variables: {SHARD_FUNCTION: !Ref Shard.Alias}}
  Shard:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.sharding.shard
      Role: !GetAtt WorkflowRole.Arn
      AutoPublishAlias: live
      DurableConfig: {ExecutionTimeout: 86400, RetentionPeriodInDays: 1}
  ShardedJobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy
  ShardedJobGrants:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref ShardedJobRole
      PolicyName: RunShards
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Ref Shard.Alias
          - Effect: Allow # cancels them
            Action:
              - lambda:SendDurableExecutionCallbackSuccess
              - lambda:GetDurableExecution
              - lambda:GetDurableExecutionHistory
            Resource: !Sub ${Shard.Arn}:*/durable-execution/*
          - Effect: Allow # only its own history names the execution that an invoke started
            Action: lambda:GetDurableExecutionHistory
            Resource: !Sub ${ShardedJob.Arn}:*/durable-execution/*

  # Cancellation
  CancelCallerToken:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.caller_token, Role: !GetAtt WorkflowRole.Arn}
  CancelTermination:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.termination, Role: !GetAtt WorkflowRole.Arn}
  CancelStrayError:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.stray_cancel_error, Role: !GetAtt WorkflowRole.Arn}
  CancelRaceLosers:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.race_losers, Role: !GetAtt WorkflowRole.Arn}
  CancelFromOutside:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.outside_cancel, Role: !GetAtt WorkflowRole.Arn}
  CancelTimeout:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.cancellation.durable_timeout, Role: !GetAtt WorkflowRole.Arn}

  # Steps
  StepBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-1"]}
  StepNamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.named, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-2"]}
  StepChained:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.chained, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-3"]}
  StepMany:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.many, Role: !GetAtt WorkflowRole.Arn}
  StepStructured:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.structured, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-4"]}
  StepNoResult:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.no_result, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-5"]}
  StepCustomSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.custom_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-6"]}
  StepLogger:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.step_logger, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-7"]}
  StepFailing:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.failing, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-19"]}
  StepFallback:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.fallback, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-20"]}
  StepThenWait:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.then_wait, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-8"]}
  StepWaitStep:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.step_wait_step, Role: !GetAtt WorkflowRole.Arn}
  StepReplayedResult:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.replayed_result, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-9"]}
  StepReplayedError:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.replayed_error, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-10"]}
  StepReplayDeterminism:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.replay_determinism, Role: !GetAtt WorkflowRole.Arn}
  StepReplayLogging:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.steps.replay_logging, Role: !GetAtt WorkflowRole.Arn}

  # Retries
  RetrySecondAttempt:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.second_attempt, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-11"]}
  RetryExhausted:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.exhausted, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-12"]}
  RetryLongChain:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.long_chain, Role: !GetAtt WorkflowRole.Arn}
  RetryDefaultPolicy:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.default_policy, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-13"]}
  RetryBackoff:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.backoff, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-14"]}
  RetryListedError:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.listed_error, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-15"]}
  RetryUnlistedError:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.unlisted_error, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-16"]}
  RetryAtMostOnce:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.at_most_once, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-17"]}
  RetryAtMostOnceRetried:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.retries.at_most_once_retried, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["1-18"]}

  # Waits
  WaitBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.waits.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["2-1"]}
  WaitNamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.waits.named, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["2-2"]}
  WaitInSequence:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.waits.in_sequence, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["2-3"]}
  WaitOneMinute:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.waits.one_minute, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["2-4"]}
  WaitOneHour:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.waits.one_hour
      Role: !GetAtt WorkflowRole.Arn
      DurableConfig: {ExecutionTimeout: 7200, RetentionPeriodInDays: 1}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["2-5"]}

  # Child contexts
  ChildBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-1"]}
  ChildNamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.named, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-2"]}
  ChildTwoSteps:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.two_steps, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-3"]}
  ChildNested:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.nested, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-6"]}
  ChildNoResult:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.no_result, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-16"]}
  ChildCustomSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.custom_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-14"]}
  ChildFailing:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.failing, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-4"]}
  ChildRecovered:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.recovered, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-5"]}
  ChildBodyRaises:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.body_raises, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-15"]}
  ChildRetried:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.retried, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-7"]}
  ChildRetriesExhausted:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.retries_exhausted, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-8"]}
  ChildCrashed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.crashed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-12"]}
  ChildThenWait:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.then_wait, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-9"]}
  ChildWaitInside:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.wait_inside, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-10"]}
  ChildWaitInsideThenStep:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.wait_inside_then_step, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-13"]}
  ChildWaitsInsideAndAfter:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.waits_inside_and_after, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-18"]}
  ChildSkippedOnReplay:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.skipped_on_replay, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-17"]}
  ChildLargeResult:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.children.large_result, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["3-11"]}

  # Conditions
  ConditionBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-1"]}
  ConditionAlreadyMet:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.already_met, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-2"]}
  ConditionNamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.named, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-3"]}
  ConditionInitialState:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.initial_state, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-4"]}
  ConditionFixedDelay:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.fixed_delay, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-5"]}
  ConditionExponential:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.exponential, Role: !GetAtt WorkflowRole.Arn}
  ConditionOutOfAttempts:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.out_of_attempts, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-6"]}
  ConditionCheckRaises:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.check_raises, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-7"]}
  ConditionCheckErrorCaught:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.check_error_caught, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-8"]}
  ConditionStructuredState:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.structured_state, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-9"]}
  ConditionNoState:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.no_state, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-10"]}
  ConditionCustomSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.custom_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-11"]}
  ConditionThenStep:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.then_step, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-12"]}
  ConditionInSequence:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.conditions.in_sequence, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["6-13"]}

  # Plugin hooks
  HookLifecycle:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.lifecycle, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-1", "10-2"]}
  HookAttempts:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.attempts, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-3"]}
  HookFaultyPlugin:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.faulty_plugin, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-4"]}
  HookTwoPlugins:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.two_plugins, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-5"]}
  HookResumed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.resumed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-6"]}
  HookFailing:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.hooks.failing, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["10-7"]}

  # Callbacks
  CallbackBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-1", "4-2", "4-6"]}
  CallbackTimeout:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.timeout, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-3"]}
  CallbackStrictHeartbeat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.strict_heartbeat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-4"]}
  CallbackPatientHeartbeat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.patient_heartbeat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-5"]}
  CallbackAnnounced:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.announced, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-7"]}
  CallbackAnnouncedWithTimeout:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.announced_with_timeout, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-8"]}
  CallbackAnsweredEarly:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.answered_early, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-9", "4-10"]}
  CallbackExpiredEarly:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.expired_early, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-11"]}
  CallbackOutcomeReplayed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.outcome_replayed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-12", "4-13"]}
  CallbackTimeoutReplayed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.timeout_replayed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-14"]}
  CallbackObjectAnswer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.object_answer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-15"]}
  CallbackNumberAnswer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.number_answer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-16"]}
  CallbackOneAtATime:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.one_at_a_time, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-17"]}
  CallbackAllOpen:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.all_open, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-18"]}
  CallbackLastFirst:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.callbacks.last_first, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["4-19"]}

  # Wait for callback
  WaitForCallbackBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-1", "7-2", "7-4", "7-15"]}
  WaitForCallbackUnnamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.unnamed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-3"]}
  WaitForCallbackTimeout:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.timeout, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-5"]}
  WaitForCallbackTimeoutCaught:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.timeout_caught, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-14"]}
  WaitForCallbackRejectionCaught:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.rejection_caught, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-6"]}
  WaitForCallbackStrictHeartbeat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.strict_heartbeat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-12"]}
  WaitForCallbackPatientHeartbeat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.patient_heartbeat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-13"]}
  WaitForCallbackSubmitterFails:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.submitter_fails, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-7"]}
  WaitForCallbackInChildContext:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.in_child_context, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-8"]}
  WaitForCallbackTwoRounds:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.two_rounds, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-9"]}
  WaitForCallbackAfterOtherWork:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.after_other_work, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-10"]}
  WaitForCallbackJsonAnswer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.submitters.json_answer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["7-11"]}

  # Invoke targets
  TargetEcho:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.targets.echo, Role: !GetAtt WorkflowRole.Arn, AutoPublishAlias: live}
  TargetFailing:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.targets.failing, Role: !GetAtt WorkflowRole.Arn, AutoPublishAlias: live}
  TargetTenant:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.targets.echo
      Role: !GetAtt WorkflowRole.Arn
      AutoPublishAlias: live
      TenancyConfig: {TenantIsolationMode: PER_TENANT}

  # Invokes
  InvokeBasic:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.basic
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-1", "5-3", "5-4"]}
  InvokeNamed:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.named
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-2"]}
  InvokeForTenant:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.for_tenant
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {TENANT_FUNCTION: !Ref TargetTenant.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-8"]}
  InvokeLargePayload:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.large_payload
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-7"]}
  InvokeFailure:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.failure
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {FAILING_FUNCTION: !Ref TargetFailing.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-5"]}
  InvokeFailureCaught:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.failure_caught
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {FAILING_FUNCTION: !Ref TargetFailing.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-6"]}
  InvokeFailureReplayed:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.failure_replayed
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {FAILING_FUNCTION: !Ref TargetFailing.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-10"]}
  InvokeResultReplayed:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.result_replayed
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-9"]}
  InvokeAfterStep:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.after_step
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-11"]}
  InvokeBeforeStep:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.before_step
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-12"]}
  InvokeInChildContext:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.in_child_context
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-13"]}
  InvokeChained:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.chained
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-14"]}
  InvokeCustomPayload:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.custom_payload
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-15"]}
  InvokeCustomResult:
    Type: AWS::Serverless::Function
    Properties:
      Handler: workflows.invokes.custom_result
      Role: !GetAtt InvokerRole.Arn
      Environment: {Variables: {ECHO_FUNCTION: !Ref TargetEcho.Alias}}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["5-16"]}

  # Map
  MapBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-1", "9-4"]}
  MapUnnamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.unnamed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-2"]}
  MapIndexed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.indexed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-3"]}
  MapNamedItems:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.named_items, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-13"]}
  MapConcurrent:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.concurrent, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-11"]}
  MapFlat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.flat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-12"]}
  MapLarge:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.large, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-16"]}
  MapFailFast:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.fail_fast, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-5"]}
  MapRethrow:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.rethrow, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-6"]}
  MapEnough:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.enough, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-7"]}
  MapTolerated:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.tolerated, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-8"]}
  MapTooManyFailures:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.too_many_failures, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-9"]}
  MapTooHighPercentage:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.too_high_percentage, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-10"]}
  MapWaitInside:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.wait_inside, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-15"]}
  MapThenWait:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.then_wait, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-17"]}
  MapFailureThenWait:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.failure_then_wait, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-18"]}
  MapItemSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.item_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-14"]}
  MapBatchSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.batch_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-19"]}
  MapBatchSerializerReplay:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.maps.batch_serializer_replay, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["9-20"]}

  # Parallel
  ParallelBasic:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.basic, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-1"]}
  ParallelUnnamed:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.unnamed, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-2"]}
  ParallelNamedBranches:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.named_branches, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-3"]}
  ParallelMixedTypes:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.mixed_types, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-4"]}
  ParallelEmpty:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.empty, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-5"]}
  ParallelConcurrent:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.concurrent, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-11"]}
  ParallelNoSlots:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.no_slots, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-19"]}
  ParallelFlat:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.flat, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-12"]}
  ParallelNested:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.nested, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-21"]}
  ParallelWaitInside:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.wait_inside, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-14"]}
  ParallelItemSerializer:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.item_serializer, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-15"]}
  ParallelFailFast:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.fail_fast, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-6"]}
  ParallelRethrow:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.rethrow, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-7"]}
  ParallelEnough:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.enough, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-8"]}
  ParallelNeverEnough:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.never_enough, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-17"]}
  ParallelTolerated:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.tolerated, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-9"]}
  ParallelAllTolerated:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.all_tolerated, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-16"]}
  ParallelTooManyFailures:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.too_many_failures, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-10"]}
  ParallelExactPercentage:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.exact_percentage, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-22"]}
  ParallelTooHighPercentage:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.too_high_percentage, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-13"]}
  ParallelCombinedRules:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.combined_rules, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-18"]}
  ParallelInspectItems:
    Type: AWS::Serverless::Function
    Properties: {Handler: workflows.parallel.inspect_items, Role: !GetAtt WorkflowRole.Arn}
    Metadata: {cfn-lint: {config: {ignore_checks: [W3001]}}}
    TestingMetadata: {TestDescription: ["8-20"]}
