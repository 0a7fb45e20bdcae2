Transform: AWS::Serverless-2016-10-31
Globals:
  Function:
    Runtime: python3.13
    CodeUri: src
    Timeout: 60
Resources:
  Stories:
    Type: AWS::Serverless::Function
    Properties:
      Handler: official.handler
      AutoPublishAlias: live
      DurableConfig: {ExecutionTimeout: 120}
      LoggingConfig: {LogFormat: JSON}
      Environment:
        Variables:
          DURABLE_TARGET: !Ref Stories.Alias
          PLAIN_TARGET: !GetAtt Echo.Arn
  Echo:
    Type: AWS::Serverless::Function
    Properties:
      Handler: shop.checkout
