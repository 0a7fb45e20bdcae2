Transform: AWS::Serverless-2016-10-31
Globals:
  Function: {Runtime: python3.13, CodeUri: ../../.., Timeout: 120}
Resources:
  Stories:
    Type: AWS::Serverless::Function
    Properties: {Handler: tests.compatibility.v0_5.workflows.handler, DurableConfig: {ExecutionTimeout: 31622400}}
  Plain:
    Type: AWS::Serverless::Function
    Properties: {Handler: tests.compatibility.v0_5.workflows.plain}
