# The quick network on labels alone. The other models keep its steps, batch and schedule.
extends: quick
method: {type: supervised}
batch: {strong: 4, weak: 2, unlabelled: 2}
# Consistency weights rise with the learning rate, and must wait for the teacher to know something.
schedule: {ramp: 0.15}
budget: {steps: 600}
selection: {checks: 3}
