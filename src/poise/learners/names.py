"""The learners that users can name. Each is imported on use, so a run compiles only its own."""

DEFAULT = "nfq-dyna"
LEARNERS = {
    "nfq-dyna": "dyna:NFQDyna",
    "nfq": "nfq:NFQ",
    "q": "online:QTable",
    "ng-q": "online:NeuralGasQ",
    "gng-q": "online:GrowingGasQ",
    "adhdp": "online:ADHDP",
    "random": "online:RandomAgent",
    "pid": "pid:PID",
}
