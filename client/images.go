package client

// Recipe has a sandbox start from an image. Give at most one of Image, Dockerfile and Devcontainer.
type Recipe struct {
	Image        string            `json:"image,omitempty" doc:"An OCI image to start from. It is pulled unless the project has it."`
	Dockerfile   string            `json:"dockerfile,omitempty" doc:"The path, from the top of the code, of a Dockerfile to build and start from."`
	BuildContext string            `json:"build_context,omitempty" doc:"The directory of the code that the Dockerfile copies from. The default is the top."`
	BuildTarget  string            `json:"build_target,omitempty" doc:"The stage to build. The default is the last."`
	BuildArgs    map[string]string `json:"build_args,omitempty"`
	Devcontainer string            `json:"devcontainer,omitempty" doc:"The path, from the top of the code, of a devcontainer.json, or of a directory such as . in which to find one."`
	BuildFrom    string            `json:"build_from,omitempty" doc:"For a sandbox with no code, the directory on the daemon's host that has the Dockerfile or the devcontainer."`
	Approved     []string          `json:"approved,omitempty" doc:"The grants of the devcontainer's findings that the caller allows. Create names any that are missing."`
	LocalEnv     map[string]string `json:"local_env,omitempty" doc:"The values of the caller's variables that the devcontainer asks for."`
	LocalFolder  string            `json:"local_folder,omitempty" doc:"The devcontainer's localWorkspaceFolder. The default is the top of repo."`
	Logins       map[string]Login  `json:"logins,omitempty" doc:"Credentials by registry, for this call alone."`
}

// Login opens a registry. An empty one says that the caller has none.
type Login struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}
