"""What the REST APIs of GitHub and Gitea have in common. Gitea's was modelled on GitHub's."""
