# The function of template.py, for `durable-execution serve`, which needs its code in a folder.
Transform: AWS::Serverless-2016-10-31
Resources:
  FirstRun:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      CodeUri: ..
      Handler: first_run.function.handler
      Timeout: 90
      DurableConfig: {ExecutionTimeout: 180}
