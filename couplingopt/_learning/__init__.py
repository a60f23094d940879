"""What is learned from data: sigmoids, temperatures and penalised softmax fits."""
