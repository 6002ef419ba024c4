extends: supervised.yaml
method: {type: rct, decay: 0.99}
