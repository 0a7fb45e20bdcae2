# Neither function has any of the grants that it needs.
Transform: AWS::Serverless-2016-10-31
Globals:
  Function: {Runtime: python3.13, Timeout: 60, AutoPublishAlias: live, DurableConfig: {ExecutionTimeout: 600}}
Resources:
  Bare:
    Type: AWS::Serverless::Function
    Properties: {Handler: collector.collect}
  Sender:
    Type: AWS::Serverless::Function
    Properties: {Handler: sender.start_and_send}
