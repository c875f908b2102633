"""Small plants with one reading `y` and one command `u`, their tasks, and a PI for each."""

from collections import deque

import numpy as np

from poise.task import Actuator, Sensor


class Rig:
    """Integrates `slopes` in ten parts of each interval. The last state is measured."""

    delay = 0  # intervals

    def reset(self, seed=None):
        self.rng = np.random.default_rng(seed)
        self.state = np.array(self.start, float)
        self.waiting = deque([0.0] * self.delay)
        return self.read()

    def step(self, commands):
        self.waiting.append(commands["u"])
        u = self.waiting.popleft() + self.rng.normal(0, self.upset)
        for _ in range(10):
            self.state += self.interval / 10 * np.array(self.slopes(*self.state, u))
        return self.read()

    def read(self):
        return {"y": float(self.state[-1] + self.rng.normal(0, self.noise))}

    @classmethod
    def task(cls):
        return {
            "interval": cls.interval,
            "episode_steps": 100,
            "plant": {"kind": "python", "class": f"{__file__}:{cls.__name__}"},
            "sensors": {"y": cls.sensor},
            "actuators": {"u": cls.actuator},
        }


class Oven(Rig):
    """Two lags and a dead time."""

    interval, delay, start, noise, upset, gains = 10, 3, (20, 20), 0.2, 1.0, (0.9, 0.005)
    sensor = Sensor(target_range=[80, 140], tolerance=2, limits=[0, 230])
    actuator = Actuator(range=[0, 100])

    def slopes(self, element, air, u):
        return (20 + 1.8 * u - element) / 40, (element - air) / 150


class Tank(Rig):
    """It drains by the square root of its level."""

    interval, start, noise, upset, gains = 2, (3,), 0.04, 0.05, (1.5, 0.05)
    sensor = Sensor(target_range=[6, 14], tolerance=0.4, limits=[-1, 30])
    actuator = Actuator(range=[0, 10])

    def slopes(self, level, u):
        return (0.1 * u - 0.2 * np.sqrt(max(level, 0)),)


class Motor(Rig):
    """Speed, against dry friction."""

    interval, delay, start, noise, upset, gains = 0.02, 1, (0,), 6, 0.05, (0.008, 0.04)
    sensor = Sensor(target_range=[500, 1800], tolerance=40)
    actuator = Actuator(range=[0, 12])

    def slopes(self, speed, u):
        return ((240 * u - speed - 250 * np.tanh(speed / 100)) / 0.25,)


class Servo(Rig):
    """Position: an integrator behind a lag."""

    interval, start, noise, upset, gains = 0.05, (0, 0), 0.003, 0.01, (1.5, 0.3)
    sensor = Sensor(target_range=[-0.5, 0.5], tolerance=0.04)
    actuator = Actuator(range=[-1, 1])

    def slopes(self, speed, position, u):
        return (u - speed) / 0.2, speed


class Fridge(Rig):
    """A relay that lowers the reading."""

    interval, start, noise, upset, gains = 30, (14, 14), 0.05, 0.02, (-0.8, -0.0005)
    sensor = Sensor(target=5, tolerance=0.8)
    actuator = Actuator(levels=[0, 1])

    def slopes(self, plate, air, u):
        return (20 - 28 * u - plate) / 60, (plate - air) / 1200


RIGS = [Oven, Tank, Motor, Servo, Fridge]
