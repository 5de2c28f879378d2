// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Ownable2Step} from "@openzeppelin/contracts/access/Ownable2Step.sol";
import {Records, Share} from "./Records.sol";
import {Signatures} from "./Signatures.sol";

/// @title Who belongs to the consortium
/// @dev Everything refers to a member by its number, from 1, so it follows a change of address.
abstract contract Members is Ownable2Step, Signatures {
    struct Member {
        address address_;
        uint8 roles;
        bool active;
        uint128 credits;
        uint64 jobs;
        uint64 expulsions;
        string name;
        string organisation;
        bytes exchangeKey;
        string url;
    }

    uint8 internal constant PROVIDER = 1;
    uint8 internal constant SUPERNODE = 2;
    uint8 internal constant REQUESTER = 4;
    uint8 private constant ALL_ROLES = 15;
    uint256 internal constant MAX_TEXT = 200;

    uint64 internal _memberCount;
    mapping(uint64 number => Member) private _members;
    /// @dev Old addresses stay here, so that none is used twice.
    mapping(address => uint64 number) internal _numberAt;
    mapping(string name => uint64 number) private _numberOf;
    mapping(uint64 number => mapping(bytes32 grant => bool)) private _revokedGrants;

    event AdminChanged(address indexed admin, uint64 time);
    event MemberAdmitted(address indexed member, string name, uint8 roles, string organisation, uint64 time);
    event MemberRevoked(address indexed member, string name, uint64 time);
    event MemberAnnounced(address indexed member, bytes exchangeKey, string url, uint64 time);
    event MemberRotated(address indexed member, address indexed successor, uint64 expiry, bytes proof, uint64 time);
    event GrantRevoked(address indexed requester, bytes32 indexed grant, uint64 time);

    /// @notice Only the admin may do this, and {sender} is not the admin.
    error NotAdmin(address sender);
    /// @notice The admin's role was not offered to {sender}.
    error AdminNotOffered(address sender);
    /// @notice The admin's role can be handed over, but not given up.
    error AdminRequired();
    /// @notice {account} is not an active member. The admin admits members.
    error NotMember(address account);
    /// @notice The member {name} is not admitted as a {role}. The admin grants roles.
    error MissingRole(string name, string role);
    /// @notice No member is named {name}.
    error UnknownMember(string name);
    /// @notice Another member is named {name}. Choose another name.
    error NameTaken(string name);
    /// @notice The address {account} is zero, or a member holds or once held it. Use a new key.
    error AddressTaken(address account);
    /// @notice A member needs at least one of the four roles, and {roles} is no set of them.
    error BadRoles(uint8 roles);
    /// @notice The {field} has a length of {length}; it must be from {least} to {most}.
    error BadLength(string field, uint256 length, uint256 least, uint256 most);
    /// @notice The key of {successor} did not sign this rotation.
    error BadRotation(address successor);

    /// @notice Admit a member. With a known member's name and address, restore it and set its roles.
    /// @param roles Bits: 1 provider, 2 supernode, 4 requester, 8 auditor.
    function admit(address account, string calldata name, uint8 roles, string calldata organisation)
        external
        onlyOwner
    {
        _requireLength("name", bytes(name).length, 1, MAX_TEXT);
        _requireLength("organisation", bytes(organisation).length, 0, MAX_TEXT);
        if (roles == 0 || roles > ALL_ROLES) revert BadRoles(roles);
        uint64 number = _numberOf[name];
        if (number == 0) {
            number = ++_memberCount;
            _numberOf[name] = number;
            _members[number].name = name;
            _assign(number, account);
        }
        Member storage entry = _members[number];
        if (entry.address_ != account) revert NameTaken(name);
        entry.roles = roles;
        entry.active = true;
        entry.organisation = organisation;
        emit MemberAdmitted(account, name, roles, organisation, clock());
    }

    /// @notice From now on the member can do nothing, and its signatures do not count.
    function revoke(string calldata name) external onlyOwner {
        if (_numberOf[name] == 0) revert UnknownMember(name);
        Member storage entry = _members[_numberOf[name]];
        entry.active = false;
        emit MemberRevoked(entry.address_, name, clock());
    }

    /// @notice Publish the sender's X25519 key and URL. Either may be empty.
    function announce(bytes calldata exchangeKey, string calldata url) external {
        Member storage entry = _members[_requireMember(msg.sender)];
        if (exchangeKey.length != 0) _requireLength("exchange key", exchangeKey.length, 32, 32);
        _requireLength("URL", bytes(url).length, 0, MAX_TEXT);
        entry.exchangeKey = exchangeKey;
        entry.url = url;
        emit MemberAnnounced(msg.sender, exchangeKey, url, clock());
    }

    /// @notice Move the sender's membership, data sets, seats and standing to a new address.
    /// @param proof The successor's signature over the Rotation.
    function rotate(address successor, uint64 expiry, bytes calldata proof) external {
        uint64 number = _requireMember(msg.sender);
        _requireFresh(expiry);
        bytes32 digest = _digest(Records.hashRotation(msg.sender, successor, expiry));
        if (_signer(digest, proof) != successor) revert BadRotation(successor);
        _assign(number, successor);
        emit MemberRotated(msg.sender, successor, expiry, proof, clock());
    }

    /// @notice Take back a grant that the sender, a requester, gave off the chain.
    function revokeGrant(bytes32 grant) external {
        _revokedGrants[_requireRole(msg.sender, REQUESTER)][grant] = true;
        emit GrantRevoked(msg.sender, grant, clock());
    }

    /// @notice Whether the member that holds or held `requester` took this grant back.
    function grantRevoked(address requester, bytes32 grant) external view returns (bool) {
        return _revokedGrants[_numberAt[requester]][grant];
    }

    /// @notice The member that holds or held `account`, with its current address. Empty if none did.
    function member(address account) external view returns (Member memory) {
        return _members[_numberAt[account]];
    }

    /// @notice All members, revoked ones too, in the order of admission.
    function members() external view returns (Member[] memory all) {
        all = new Member[](_memberCount);
        for (uint64 i = 0; i < all.length; ++i) {
            all[i] = _members[i + 1];
        }
    }

    /// @notice Take the admin's role, after the admin offered it with `transferOwnership`.
    function acceptOwnership() public override {
        if (msg.sender != pendingOwner()) revert AdminNotOffered(msg.sender);
        super.acceptOwnership();
    }

    /// @notice Always refused: without an admin, nobody could be revoked.
    function renounceOwnership() public pure override {
        revert AdminRequired();
    }

    // Ownable calls it, which slither does not see.
    // slither-disable-next-line dead-code
    function _transferOwnership(address admin) internal override {
        super._transferOwnership(admin);
        emit AdminChanged(admin, clock());
    }

    function _checkOwner() internal view override {
        if (msg.sender != owner()) revert NotAdmin(msg.sender);
    }

    function _credit(address provider, Share calldata share) internal {
        Member storage entry = _members[_numberAt[provider]];
        entry.credits += share.credit;
        entry.jobs += 1;
        entry.expulsions += share.expelled ? 1 : 0;
    }

    function _addressOf(uint64 number) internal view returns (address) {
        return _members[number].address_;
    }

    /// @dev The number of the active member with this role whose current address this is, or zero.
    function _acting(address account, uint8 role) internal view returns (uint64) {
        uint64 number = _numberAt[account];
        Member storage entry = _members[number];
        return entry.active && entry.address_ == account && entry.roles & role != 0 ? number : 0;
    }

    function _requireRole(address account, uint8 role) internal view returns (uint64 number) {
        number = _acting(account, role);
        if (number == 0) {
            string memory missing = role == PROVIDER ? "provider" : role == SUPERNODE ? "supernode" : "requester";
            revert MissingRole(_members[_requireMember(account)].name, missing);
        }
    }

    function _requireLength(string memory field, uint256 length, uint256 least, uint256 most) internal pure {
        if (length < least || length > most) revert BadLength(field, length, least, most);
    }

    function _requireMember(address account) private view returns (uint64 number) {
        number = _acting(account, ALL_ROLES);
        if (number == 0) revert NotMember(account);
    }

    function _assign(uint64 number, address account) private {
        if (account == address(0) || _numberAt[account] != 0) revert AddressTaken(account);
        _numberAt[account] = number;
        _members[number].address_ = account;
    }
}
