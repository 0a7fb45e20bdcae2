Transform: AWS::Serverless-2016-10-31
Globals:
  Function:
    Runtime: python3.13
    CodeUri: .
    Timeout: 60
Resources:
  Checkout:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: checkout, Handler: workflows.checkout, AutoPublishAlias: live, DurableConfig: {ExecutionTimeout: 600}}
  Echo:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: echo, Handler: workflows.echo, DurableConfig: {ExecutionTimeout: 600}}
  Listed:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: listed, Handler: workflows.echo, DurableConfig: {ExecutionTimeout: 600}}
  Approval:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: approval, Handler: workflows.approval, DurableConfig: {ExecutionTimeout: 600}}
  AskingAgain:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: asking_again, Handler: workflows.asking_again, DurableConfig: {ExecutionTimeout: 600}}
  Impatient:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: impatient, Handler: workflows.approval, DurableConfig: {ExecutionTimeout: 1}}
  Booking:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: booking, Handler: workflows.booking, DurableConfig: {ExecutionTimeout: 600}}
  Counting:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: counting, Handler: workflows.counting, DurableConfig: {ExecutionTimeout: 600}}
  Plain:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: plain, Handler: workflows.plain}
