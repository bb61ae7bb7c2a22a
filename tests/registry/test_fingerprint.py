"""A backend's fingerprint changes with its code, and is None where that cannot be known."""

from tests.support.distributions import Site, write_distribution


def test_it_follows_the_backends_files_and_the_distributions(tmp_path):
    site = Site(tmp_path)
    backend = site.install("Good", modules={"lazy/kernel.cl": "1"})

    def fingerprint(then=""):
        return site.run(f"load()\n{then}\nanswer(armnn.backend_registry()._fingerprint('Good'))")

    seen = [fingerprint()]
    assert fingerprint() == seen[0]
    (backend.package / "lazy" / "kernel.cl").write_text("2")
    seen.append(fingerprint())
    write_distribution(site.folder, "engine", version="2.0")
    seen.append(fingerprint())
    assert len(set(seen) - {None}) == 3

    own_kernel = "armnn.operation_registry().add_operation('Neg', 'Good', lambda x: x)"
    assert fingerprint(own_kernel) is None
    edit = f"import time; time.sleep(0.05); open({str(backend.entry_file)!r}, 'a').write(' ')"
    assert fingerprint(edit) is None


def test_the_cores_stays_when_cpu_ref_is_made_and_a_factory_by_hand_has_none(tmp_path):
    before, after, by_hand = Site(tmp_path).run("""
        registry = armnn.backend_registry()
        before = registry._fingerprint("CpuRef")
        registry.register("Mine", registry.get_factory("CpuRef")().__class__)
        answer([before, registry._fingerprint("CpuRef"), registry._fingerprint("Mine")])
    """)
    assert before
    assert (after, by_hand) == (before, None)
