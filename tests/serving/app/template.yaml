Transform: AWS::Serverless-2016-10-31
Parameters:
  Stage: {Type: String, Default: dev}
Globals:
  Function: {Runtime: python3.13, CodeUri: ., Timeout: 120}
Resources:
  Puppet:
    Type: AWS::Serverless::Function
    Properties: {Handler: plain.puppet, DurableConfig: {ExecutionTimeout: 900}}
  Instant:
    Type: AWS::Serverless::Function
    Properties:
      Handler: plain.instant
      AutoPublishAlias: live
      DurableConfig: {ExecutionTimeout: 900, RetentionPeriodInDays: 3}
  Listed:
    Type: AWS::Serverless::Function
    Properties: {Handler: plain.instant, AutoPublishAlias: live, DurableConfig: {ExecutionTimeout: 900}}
  Long:
    Type: AWS::Serverless::Function
    Properties: {Handler: plain.instant, DurableConfig: {ExecutionTimeout: 901}}
  Flow:
    Type: AWS::Serverless::Function
    Properties: {Handler: flows.handler, DurableConfig: {ExecutionTimeout: 900}}
  Plain:
    Type: AWS::Serverless::Function
    Properties: {Handler: plain.handler, Environment: {Variables: {STAGE: !Ref Stage}}}
