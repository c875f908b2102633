"""Episodes, controllers, the control loop and its scores."""
