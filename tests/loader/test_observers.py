ALLOW_LIST = """
        from armnn.plugins.loader import find_rejection
        heard = []

        class AllowList:
            def refuse_backend(self, distribution, distribution_version):
                if (distribution, distribution_version) != ("armnn-backend-good", "1.0"):
                    return "it is not approved"

            def after_load_backend(self, record):
                heard.append([record.name, record.status, record.reason])
"""
REFUSED = "An observer refused it: it is not approved."


def test_a_refused_backend_is_imported_nowhere_and_every_record_is_heard(site):
    site.install("Other", before="open('imported', 'w').close()")
    application = """
        load(observers=[AllowList()], strict=True)
        answer(heard)
    """
    expected = [["Good", "loaded", ""], ["Other", "disabled", REFUSED]]
    assert [site.run(ALLOW_LIST + application) for _ in range(2)] == [expected, expected]
    assert not (site.root / "imported").exists()


def test_an_observer_that_comes_after_the_load_still_refuses(site):
    site.install("Other")
    application = """
        load()
        registry = armnn.backend_registry()
        found = [find_rejection(registry, id, [AllowList()]) for id in ("Good", "Other")]
        answer([record and record.reason for record in found])
    """
    assert site.run(ALLOW_LIST + application) == [None, REFUSED]


def test_a_verdict_that_is_no_reason_is_an_error(site):
    assert "not False" in site.run("""
        import types
        try:
            load(observers=[types.SimpleNamespace(refuse_backend=lambda name: name != "Good")])
        except armnn.InvalidArgumentError as error:
            answer(str(error))
    """)
