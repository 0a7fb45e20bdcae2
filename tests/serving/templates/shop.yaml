AWSTemplateFormatVersion: 2010-09-09
Transform: AWS::Serverless-2016-10-31
Description: A shop with a café

Parameters:
  Stage:
    Type: String
    Default: dev
    AllowedValues: [dev, prod]

Conditions:
  IsProd: !Equals [!Ref Stage, prod]

Globals:
  Function:
    Runtime: python3.13
    CodeUri: src/
    Timeout: 30
    DurableConfig:
      ExecutionTimeout: 3600
    Environment:
      Variables:
        STAGE: !Ref Stage
        GREETING: hello

Resources:
  Orders:
    Type: AWS::DynamoDB::Table

  Checkout:
    Type: AWS::Serverless::Function
    TestingMetadata:
      TestDescription: ["1-1"]
    Properties:
      Handler: shop.checkout
      AutoPublishAlias: live
      MemorySize: 512
      DurableConfig:
        RetentionPeriodInDays: 7
      Environment:
        Variables:
          GREETING: Grüß dich
          TABLE: !Ref Orders
          PAYMENTS: !Sub "${Payments.Arn}:$LATEST"
          RATE: 1.10

  Payments:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Join ["-", [payments, !Ref Stage]]
      Handler: shop.pay
      Timeout: !If [IsProd, 60, 5]
