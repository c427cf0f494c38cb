# Add to .gitlab-ci.yml.
# Set the CI/CD variable NNCOMPLEXITY_GIT to the URL of your clone of nncomplexity.
complexity:
  image: python:3.12
  script:
    - pip install "git+$NNCOMPLEXITY_GIT"
    - nncomplexity check proposal.toml --baseline baseline.json --junit complexity.xml
  artifacts:
    when: always
    reports:
      junit: complexity.xml
