"""My step. Its exercise writes this file whenever it passes."""

def training_step(network, batch, loss, optimiser):
    terms = loss(network(batch.images), batch.targets)
    optimiser.zero_grad()
    terms.total.backward()
    optimiser.step()
    return terms


answer = training_step
