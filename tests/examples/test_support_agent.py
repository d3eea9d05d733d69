import riskwake.testing
import support_agent


def test_it_is_repaired_and_refunds_once(capsys):
    with riskwake.testing.strict():
        support_agent.main([])
    said = capsys.readouterr().out
    assert said.count("Approving") == 1
    assert "I have refunded 24.50" in said
    assert "Repaired: True. Refunds paid: [24.5]" in said
