"""The stack: one function, its role and its log group. The stack, the function and the bucket share one name."""

from .running import EXECUTION_SECONDS
from .updates import Json

CODE_KEY = "function.zip"

_FUNCTION = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}"
_MANAGED_POLICY = "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicDurableExecutionRolePolicy"

# The checks play the outside world too, but only for this function's executions.
_ON_ITSELF = {
    "Effect": "Allow",
    "Action": [
        "lambda:InvokeFunction",
        "lambda:GetDurableExecution",
        "lambda:GetDurableExecutionHistory",
        "lambda:SendDurableExecutionCallbackSuccess",
        "lambda:StopDurableExecution",
        "lambda:PauseDurableExecution",
        "lambda:ResumeDurableExecution",
    ],
    "Resource": {"Fn::Sub": f"{_FUNCTION}:*"},
}
# A late log line would otherwise bring the group back after the stack has gone.
_NO_NEW_LOG_GROUP = {"Effect": "Deny", "Action": "logs:CreateLogGroup", "Resource": "*"}


def _policy(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}


TEMPLATE: Json = {
    "AWSTemplateFormatVersion": "2010-09-09",
    "Description": "Checks what the durable_execution SDK assumes of Lambda. Safe to delete.",
    "Resources": {
        "Logs": {
            "Type": "AWS::Logs::LogGroup",
            "Properties": {"LogGroupName": {"Fn::Sub": "/aws/lambda/${AWS::StackName}"}, "RetentionInDays": 1},
        },
        "Role": {
            "Type": "AWS::IAM::Role",
            "Properties": {
                "AssumeRolePolicyDocument": _policy(
                    {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
                ),
                "ManagedPolicyArns": [{"Fn::Sub": _MANAGED_POLICY}],
                "Policies": [{"PolicyName": "Checks", "PolicyDocument": _policy(_ON_ITSELF, _NO_NEW_LOG_GROUP)}],
            },
        },
        "Function": {
            "Type": "AWS::Lambda::Function",
            "Properties": {
                "FunctionName": {"Ref": "AWS::StackName"},
                "Runtime": "python3.13",
                "Handler": "first_run.function.handler",
                "Code": {"S3Bucket": {"Ref": "AWS::StackName"}, "S3Key": CODE_KEY},
                "Role": {"Fn::GetAtt": ["Role", "Arn"]},
                "MemorySize": 1024,
                "Timeout": 90,
                "DurableConfig": {"ExecutionTimeout": EXECUTION_SECONDS, "RetentionPeriodInDays": 1},
                "LoggingConfig": {"LogGroup": {"Ref": "Logs"}},
            },
        },
    },
}
